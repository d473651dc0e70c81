# A sanitizer's runtime must be loaded before the shim. This is gcc's; clang links its own in.
sanitizer_runtime = ''
foreach sanitizer : [['undefined', 'libubsan.so'], ['address', 'libasan.so'], ['thread', 'libtsan.so']]
  if cc.get_id() == 'gcc' and get_option('b_sanitize').contains(sanitizer[0])
    sanitizer_runtime = run_command(cc.cmd_array(), '-print-file-name=' + sanitizer[1]).stdout().strip()
  endif
endforeach

harness_values = configuration_data()
harness_values.set('SANITIZER_RUNTIME', sanitizer_runtime)
harness_values.set('EMULATOR', meson.is_cross_build() ? 'qemu-' + host_machine.cpu_family() : '')
foreach script : ['pinshim', 'run', 'start']
  configure_file(input: script, output: script, configuration: harness_values)
endforeach

launcher = find_program(join_paths(meson.current_build_dir(), 'pinshim'))
run = find_program(join_paths(meson.current_build_dir(), 'run'))
python = find_program(join_paths(meson.current_source_dir(), 'python'))

# A sanitizer or an emulator has nothing to tell about the count.
if not meson.is_cross_build() and get_option('b_sanitize') == 'none'
  test('tally', python, suite: 'harness', timeout: 120,
    args: files('test_tally.py') + [run.path(), executable('sample', 'sample.c', dependencies: support_dep)])
endif
