fake_driver_first = shared_library('cuda', '../driver.c', soversion: '1', c_args: '-DFAKE_BUILD=1',
  include_directories: src_inc, link_args: '-Wl,-Bsymbolic')
