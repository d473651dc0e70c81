client_lib = static_library('client', 'client.c', 'kernels.c',
  include_directories: src_inc, dependencies: [dl, threads])
client_dep = declare_dependency(link_with: client_lib,
  include_directories: src_inc, dependencies: [dl, threads])

tools_lib = static_library('tools',
  'buffer.c', 'child.c', 'escape.c', 'exercise.c', 'origin.c', 'require.c',
  dependencies: client_dep)
tools_dep = declare_dependency(link_with: tools_lib, dependencies: client_dep)
tools_dir = join_paths(get_option('libdir'), 'pinshim')

demo = executable('pinshim-demo', 'demo.c',
  dependencies: tools_dep, install: true, install_dir: tools_dir)
executable('pinshim-doctor',
  'doctor/driver.c', 'doctor/facts.c', 'doctor/main.c', 'doctor/pinned.c', 'doctor/screen.c',
  'doctor/system.c', 'doctor/verdict.c',
  dependencies: tools_dep, install: true, install_dir: tools_dir)
executable('pinshim-selftest', 'selftest/checks.c', 'selftest/main.c', 'selftest/results.c',
  dependencies: tools_dep, install: true, install_dir: tools_dir)
