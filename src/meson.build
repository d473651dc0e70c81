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
shim_link_args = ['-Wl,-z,nodelete', '-nostartfiles',  '-Wl,-O1',
  '-Wl,--version-script=' + join_paths(meson.current_source_dir(), 'shim/interpose/exports.map')]
# Two segments instead of four: every process that starts pays to map each one.
if cc.links('int main(void) { return 0; }', args: ['-Wl,--fatal-warnings,-z,noseparate-code'])
  shim_link_args += '-Wl,-z,noseparate-code'
endif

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

# Built away from the proxy's folder, and linked by its path so that no run path leads to it.
proxied_placeholder = shared_library('cuda-proxied', 'proxy/placeholder.c', soversion: '1')
subdir('proxy')
subdir('alloc')
subdir('board')
subdir('cli')
