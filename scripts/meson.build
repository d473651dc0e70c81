# The installed launcher finds the libraries relative to itself, so the tree can be moved.
libdir_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', join_paths(get_option('prefix'), get_option('bindir')),
  join_paths(get_option('prefix'), get_option('libdir')))
if libdir_from_bindir.returncode() != 0
  error('realpath failed: ' + libdir_from_bindir.stderr())
endif

launcher_values = configuration_data()
launcher_values.set('VERSION', meson.project_version())
launcher_values.set('LIBDIR_FROM_BINDIR', libdir_from_bindir.stdout().strip())
configure_file(input: 'pinshim', output: 'pinshim', configuration: launcher_values,
  install_dir: get_option('bindir'))
