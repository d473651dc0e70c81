# The model that hides every call after CUDA 10.2, for PINSHIM_BOARD_API=10020.
board_model_10020 = shared_library('ibcuda', model_sources, 'absent.c', name_prefix: 'l',
  c_args: board_c_args + ['-DAPI_VERSION=10020'], include_directories: src_inc,
  link_with: board_common, dependencies: [threads, dl],
  link_args: model_link_args, link_depends: real_placeholder,
  soversion: '1', install: true, install_dir: join_paths(board_install_dir, 'model-10020'))
