fake_driver_second = shared_library('cuda', '../driver.c', soversion: '1', c_args: '-DFAKE_BUILD=2',
  include_directories: src_inc, link_args: '-Wl,-Bsymbolic')
