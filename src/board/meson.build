# Hidden names and -Bsymbolic keep a preload from catching a driver's calls to itself.
board_c_args = ['-fvisibility=hidden']
board_link_args = ['-Wl,-Bsymbolic']
board_install_dir = join_paths(get_option('libdir'), 'pinshim')

board_common = static_library('board',
  'common/failure.c', 'common/old_kernel.c', 'common/pinned.c',
  'common/profile.c', 'common/redirect.c', 'common/rules.c', 'common/span.c', 'common/vma.c',
  c_args: board_c_args, include_directories: src_inc, dependencies: dl, pic: true)

# Each driver is a libcuda.so.1, but Meson 0.45 wants every target to have its own name. They
# therefore divide "libcuda" differently between name_prefix and name.
subdir('sim')
subdir('sim-10020')

# Built away from the model's folder, and linked by its path so that no run path leads to it.
real_placeholder = shared_library('cuda-real', 'model/placeholder.c', soversion: '1')
subdir('model')
subdir('model-10020')
