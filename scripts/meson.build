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
# This one is only copied: Meson 0.45 has no 'copy:'.
configure_file(input: 'show-demo', output: 'show-demo', configuration: launcher_values,
  install_dir: join_paths(get_option('libdir'), 'pinshim'))

install_data('../completion/pinshim',
  install_dir: join_paths(get_option('datadir'), 'bash-completion', 'completions'))
install_data('../docs/man/pinshim.1', install_dir: join_paths(get_option('mandir'), 'man1'))
install_data('../docs/man/libpinshim.7', install_dir: join_paths(get_option('mandir'), 'man7'))
