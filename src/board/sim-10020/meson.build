# The simulated driver without any call after CUDA 10.2, for PINSHIM_BOARD_API=10020.
sim_driver_10020 = shared_library('uda', sim_exports, name_prefix: 'libc',
  c_args: board_c_args + ['-DAPI_VERSION=10020'], include_directories: src_inc,
  link_with: [sim_core, board_common], link_args: board_link_args, dependencies: threads,
  soversion: '1', install: true, install_dir: join_paths(board_install_dir, 'sim-10020'))
