client_lib = static_library('client', 'client.c', 'kernels.c',
  include_directories: src_inc, dependencies: [dl, threads])
client_dep = declare_dependency(link_with: client_lib,
  include_directories: src_inc, dependencies: [dl, threads])

tools_lib = static_library('tools',
  'buffer.c', 'child.c', 'driver_origin.c', 'escape.c', 'labelled.c', 'require.c', 'round_trip.c',
  dependencies: client_dep)
# Of the shim's own code they use the options, the report's reader, and the pausing of threads.
tools_dep = declare_dependency(link_with: [tools_lib, shim_core], dependencies: client_dep)
tools_dir = join_paths(get_option('libdir'), 'pinshim')

demo = executable('pinshim-demo', 'demo/client.c',
  dependencies: tools_dep, install: true, install_dir: tools_dir)
executable('pinshim-doctor',
  'doctor/driver.c', 'doctor/facts.c', 'doctor/main.c', 'doctor/pinned.c', 'doctor/screen.c',
  'doctor/shim.c', 'doctor/system.c', 'doctor/verdict.c',
  dependencies: tools_dep, install: true, install_dir: tools_dir)
executable('pinshim-selftest', 'selftest/checks.c', 'selftest/main.c', 'selftest/results.c',
  dependencies: tools_dep, install: true, install_dir: tools_dir)
executable('show-demo', 'demo/show.c', install: true, install_dir: tools_dir)

# `pinshim` itself is linked in scripts/, which is where a build folder has it.
option_table_sources = options_sources + files('launcher/message.c', 'launcher/table.c')
launcher_sources = option_table_sources + output_sources + totals_sources + files(
  'escape.c', 'labelled.c',
  'launcher/arguments.c', 'launcher/binary.c', 'launcher/driver.c', 'launcher/help.c',
  'launcher/installation.c', 'launcher/links.c', 'launcher/main.c', 'launcher/program.c',
  'launcher/variables.c',
  'status/advice.c', 'status/print.c', 'status/process.c', 'status/status.c')
executable('pinshim-lists', 'launcher/lists.c', option_table_sources, include_directories: src_inc)
