model_sources = files('exports.c', 'host.c', 'real.c', 'second_address.c')
model_link_args = board_link_args + [
  '-Wl,--no-as-needed', real_placeholder.full_path(), '-Wl,--as-needed']

board_model = shared_library('da', model_sources, name_prefix: 'libcu',
  c_args: board_c_args + ['-DAPI_VERSION=13000'], include_directories: src_inc,
  link_with: board_common, dependencies: [threads, dl],
  link_args: model_link_args, link_depends: real_placeholder,
  soversion: '1', install: true, install_dir: join_paths(board_install_dir, 'model'))
