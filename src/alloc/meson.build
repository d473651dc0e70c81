alloc_exports = join_paths(meson.current_source_dir(), 'exports.map')

# Named one by one, so that nothing of which a process must have only one, such as the report or the
# fault handler, can come along.
alloc_shared_sources = options_sources + files('../os/lifecycle.c', '../os/lines.c', '../os/lock.c',
  '../os/pages.c', '../os/seccomp.c', '../os/symbols.c', '../os/thread_start.c',
  '../shim/gpu/driver.c', '../util/cache.c')

libpinshim_alloc = shared_library('pinshim-alloc',
  'arena.c', 'caller.c', 'driver_memory.c', 'fork.c', 'freed_blocks.c', 'live_blocks.c', 'helper.c',
  'hooks.c', 'next.c', 'pinned_heap.c', alloc_shared_sources,
  include_directories: src_inc,
  c_args: shim_args + ['-funwind-tables'],
  link_args: ['-Wl,--version-script=' + alloc_exports, '-Wl,-z,nodelete'],
  link_depends: files('exports.map'),
  dependencies: [dl, threads],
  install: true, install_dir: join_paths(get_option('libdir'), 'pinshim'))
