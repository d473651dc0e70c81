swaps_chunks = executable('swaps-chunks', 'chunks.c', c_args: sanitized_flag,
  dependencies: alias_dep)
swaps_tests = [
  ['chunks', [swaps_chunks]],
  ['kinds', [executable('swaps-kinds', 'kinds.c', dependencies: alias_dep)]],
  ['readings', [executable('swaps-readings', 'readings.c', c_args: sanitized_flag,
    dependencies: alias_dep)]],
  ['rest', [executable('swaps-rest', 'rest.c', dependencies: alias_dep)]],
]
# A sanitizer must have malloc to itself.
if get_option('b_sanitize') == 'none'
  swaps_tests += [['other allocator', [executable('swaps-other-allocator', 'other_allocator.c',
    c_args: '-fno-builtin', export_dynamic: true, dependencies: alias_dep)]]]
endif
foreach entry : swaps_tests
  test('swaps ' + entry[0], run, args: alias_options + entry[1], suite: ['swaps', 'kernel'],
    timeout: 300)
endforeach

# Only this route has pages that mremap would grow.
test('swaps chunks by mremap', run, args: alias_options + [swaps_chunks],
  env: ['PINSHIM_BOARD_ALIAS=mremap'], suite: ['swaps', 'kernel'], timeout: 300)

# ThreadSanitizer would take the repair of a hole for a write.
test('swaps killed helper', run, suite: ['swaps', 'once', 'kernel'], timeout: 300,
  args: ['--simulate', '--board', 'nano', '--',
    executable('swaps-killed', 'killed.c', dependencies: alias_dep)])
