# Written for Meson 0.45.1 and gcc 7, the stock tools of JetPack 4.
project('pinshim', 'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 0.45.1',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DPINSHIM_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wformat=2', language: 'c')
add_project_link_arguments('-Wl,-z,relro', '-Wl,-z,now', '-Wl,-z,noexecstack', language: 'c')

src_inc = include_directories('src')
threads = dependency('threads')
dl = cc.find_library('dl')

subdir('src')
subdir('scripts')
if get_option('tests')
  subdir('tests')
endif
