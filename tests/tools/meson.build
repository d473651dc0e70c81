# The tools start themselves again, which a program under qemu-user cannot do.
if not meson.is_cross_build()
  shared_library('faulty', 'faulty.c', include_directories: src_inc,
    link_args: ['-Wl,--no-as-needed', real_placeholder.full_path()], link_depends: real_placeholder)

  executable('without-ptrace', 'without_ptrace.c')
  executable('service', 'service.c', dependencies: tools_dep)

  tools_env = ['PINSHIM_BUILD=' + meson.build_root(), 'PYTHONPATH=' + meson.current_source_dir(),
    'PYTHONDONTWRITEBYTECODE=1']
  # The doctor's many processes would take minutes under TSan.
  tools_tests = get_option('b_sanitize') == 'thread' ? [] : ['doctor']
  foreach name : tools_tests + ['selftest', 'status', 'report']
    test('tools-' + name, python, args: files('test_@0@.py'.format(name)),
      env: tools_env, suite: 'tools', timeout: 600)
  endforeach
endif
