alias_includes = include_directories('.', '../coherence')
alias_dep = declare_dependency(include_directories: alias_includes, dependencies: support_dep,
  link_with: static_library('alias-pairs', 'pairs.c', include_directories: alias_includes,
    link_with: coherence_lib, dependencies: support_dep))
alias_options = ['--simulate', '--board', 'nano', '--log', 'error', '--']
alias_early_handler = shared_library('early-handler', 'early_handler.c', dependencies: threads)

alias_afterwards = executable('alias-afterwards', 'afterwards.c', dependencies: alias_dep)
alias_futexes = executable('alias-futexes', 'futexes.c', dependencies: alias_dep)
alias_tests = [
  ['threads', [executable('alias-threads', 'threads.c', 'signals.c', dependencies: alias_dep)]],
  ['interruptions', [executable('alias-interruptions', 'interruptions.c', dependencies: alias_dep)]],
  ['calls', [executable('alias-calls', 'waits.c', 'transfers.c', dependencies: alias_dep)]],
  ['fallback', [executable('alias-fallback', 'fallback.c', dependencies: alias_dep)]],
  ['fork', [executable('alias-fork', 'fork.c', link_with: alias_early_handler,
    c_args: sanitized_flag,
    dependencies: alias_dep)]],
  ['afterwards', [alias_afterwards, '-ten_thousand_*']],
  ['reuse', [executable('alias-reuse', 'reuse.c', dependencies: alias_dep)]],
  ['futexes', [alias_futexes]],
]
if cc.has_header_symbol('linux/io_uring.h', 'IOSQE_ASYNC')
  alias_tests += [['ring', [executable('alias-ring', 'ring.c', dependencies: alias_dep)]]]
endif
foreach entry : alias_tests
  test('alias ' + entry[0], run, args: alias_options + entry[1], suite: ['alias', 'kernel'],
    timeout: 300)
endforeach

# ThreadSanitizer would take the repair of a hole for a write.
test('alias refusals', run, suite: ['alias', 'once', 'kernel'], timeout: 300,
  args: alias_options + [executable('alias-refusals', 'refusals.c', '../coherence/saboteur.c',
    dependencies: alias_dep)])

# In the guest, only this route has pages that take a shared futex.
test('alias futexes by mremap', run, args: alias_options + [alias_futexes],
  env: ['PINSHIM_BOARD_ALIAS=mremap'], suite: ['alias', 'kernel'], timeout: 300)
if has_io_uring
  test('alias held by mremap', run, env: ['PINSHIM_BOARD_ALIAS=mremap'], suite: ['alias', 'kernel'],
    args: alias_options + [executable('alias-held', 'held.c', '../holders/ring.c',
      dependencies: alias_dep)])
endif
test('ten thousand pairs', run, args: alias_options + [alias_afterwards, 'ten_thousand_*'],
  suite: ['alias', 'once'], timeout: 300)
