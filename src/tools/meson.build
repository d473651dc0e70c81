client_lib = static_library('client', 'client.c', 'kernels.c',
  include_directories: src_inc, dependencies: [dl, threads])
client_dep = declare_dependency(link_with: client_lib,
  include_directories: src_inc, dependencies: [dl, threads])
