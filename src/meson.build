# Everything but the entry points, which the unit tests must not get.
core_sources = files('shim/lifecycle.c')
subdir('os')
subdir('util')
subdir('report')
subdir('shim/gpu')
subdir('shim/pinned')
subdir('shim/alias')
subdir('shim/mirror')
subdir('shim/strategy')
subdir('shim/registry')
subdir('shim/order')
subdir('shim/transfer')
subdir('shim/arguments')
subdir('shim/api')
subdir('shim/interpose')

shim_args = ['-fvisibility=hidden']
if get_option('b_sanitize') != 'none'
  shim_args += '-DPINSHIM_SANITIZED'
endif
if get_option('b_sanitize') != 'none' or get_option('buildtype') == 'debug'
  shim_args += '-DPINSHIM_CHECK_LOCKS'
endif
# Its threads and signal handlers stay, so the library must never be unloaded.
shim_link_args = ['-Wl,-z,nodelete',
  '-Wl,--version-script=' + join_paths(meson.current_source_dir(), 'shim/interpose/exports.map')]

shim_core = static_library('pinshim-core', core_sources,
  c_args: shim_args, include_directories: src_inc, pic: true)
libpinshim = shared_library('pinshim', interpose_sources,
  c_args: shim_args, include_directories: src_inc, link_with: shim_core,
  link_args: shim_link_args, dependencies: [threads, dl], install: true)

# A wrapper that works only when the compiler makes a tail call of it fails at one of these levels.
shim_variants = []
if get_option('tests')
  foreach level : ['O0', 'O2']
    shim_variants += [[level, shared_library('pinshim-' + level, interpose_sources,
      c_args: shim_args + ['-' + level, '-g0', '-U_FORTIFY_SOURCE'], include_directories: src_inc,
      link_with: shim_core, link_args: shim_link_args, dependencies: [threads, dl])]]
  endforeach
endif

subdir('alloc')
subdir('board')
subdir('cli')
