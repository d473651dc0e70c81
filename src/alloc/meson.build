alloc_exports = join_paths(meson.current_source_dir(), 'exports.map')

libpinshim_alloc = shared_library('pinshim-alloc',
  'arena.c', 'born.c', 'caller.c', 'helper.c', 'hooks.c', 'live.c', 'lock.c', 'next.c',
  'pinned.c', 'settings.c', 'spares.c', files('../util/size.c'),
  include_directories: src_inc,
  c_args: ['-fvisibility=hidden', '-funwind-tables'],
  link_args: ['-Wl,--version-script=' + alloc_exports, '-Wl,-z,nodelete'],
  link_depends: files('exports.map'),
  dependencies: [dl, threads],
  install: true, install_dir: join_paths(get_option('libdir'), 'pinshim'))
