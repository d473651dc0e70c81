# The installed launcher finds the libraries relative to itself, so the tree can be moved.
libdir_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', join_paths(get_option('prefix'), get_option('bindir')),
  join_paths(get_option('prefix'), get_option('libdir')))
if libdir_from_bindir.returncode() != 0
  error('realpath failed: ' + libdir_from_bindir.stderr())
endif

executable('pinshim', launcher_sources, include_directories: src_inc, dependencies: threads,
  c_args: '-DLIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir.stdout().strip()), install: true)

install_data('../completion/pinshim',
  install_dir: join_paths(get_option('datadir'), 'bash-completion', 'completions'))
install_data('../docs/man/pinshim.1', install_dir: join_paths(get_option('mandir'), 'man1'))
install_data('../docs/man/libpinshim.7', install_dir: join_paths(get_option('mandir'), 'man7'))
