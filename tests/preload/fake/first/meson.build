# The file is libcuda.so.1. Meson 0.45 wants every target in a project to have its own name.
shared_library('libcuda.so', '../driver.c', name_prefix: '', name_suffix: '1',
  c_args: ['-DFAKE_BUILD=1', static_tls], include_directories: src_inc,
  link_args: '-Wl,-Bsymbolic')
