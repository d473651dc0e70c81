# The file is libcuda.so.1. Meson 0.45 wants every target in a project to have its own name.
shared_library('bcuda', '../driver.c', name_prefix: 'li', soversion: '1',
  c_args: ['-DFAKE_BUILD=2', static_tls], include_directories: src_inc,
  link_args: '-Wl,-Bsymbolic')
