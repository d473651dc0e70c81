shared_library('a', sim_exports, 'profile.c', name_prefix: 'libcud',
  c_args: board_c_args + ['-DAPI_VERSION=13000'], include_directories: src_inc,
  link_with: [sim_core, board_common], link_args: board_link_args, dependencies: threads,
  soversion: '1')
standin_dir = meson.current_build_dir()
