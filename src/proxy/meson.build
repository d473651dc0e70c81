# One more libcuda.so.1, under a target name of its own (see ../board/meson.build).
proxy = shared_library('libcuda', 'proxy.c', name_prefix: '',
  c_args: shim_args, include_directories: src_inc, link_with: shim_core,
  dependencies: threads,
  link_args: ['-Wl,--no-as-needed', proxied_placeholder.full_path(), '-Wl,--as-needed'],
  link_depends: proxied_placeholder,
  soversion: '1', install: true, install_dir: join_paths(get_option('libdir'), 'pinshim', 'proxy'))
