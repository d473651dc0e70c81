holder_options = ['--simulate', '--board', 'nano', '--log', 'info', '--']
holds_lib = static_library('holds', 'holds.c', dependencies: ranges_dep)

holders_unseen = executable('holders-unseen', 'unseen.c', dependencies: ranges_dep)
holders_aio = executable('holders-aio', 'aio.c', link_whole: holds_lib, dependencies: ranges_dep)
holders_camera = executable('holders-camera', 'camera.c', link_whole: holds_lib,
  dependencies: ranges_dep)
foreach program : [['vmsplice', holders_unseen], ['aio', holders_aio]]
  test('holders ' + program[0], run, args: holder_options + [program[1]],
    suite: ['holders', 'kernel'], timeout: 120)
endforeach

has_io_uring = cc.has_header('linux/io_uring.h')
if has_io_uring
  holders_ring = executable('holders-ring', 'ring.c', link_whole: holds_lib,
    dependencies: ranges_dep)
  holders_unplaced = executable('holders-unplaced', 'unplaced.c', dependencies: ranges_dep)
  test('holders ring', run, args: holder_options + [holders_ring], suite: 'holders', timeout: 120)
  # The guest's kernels refuse nvmap's pages as a fixed buffer. This route has a memfd's.
  test('holders ring by mremap', run, args: holder_options + [holders_ring],
    env: ['PINSHIM_BOARD_ALIAS=mremap'], suite: ['holders', 'kernel'], timeout: 120)
endif

# These need the devices of the arm64 guest.
if meson.is_cross_build() and has_io_uring
  foreach camera : [['single-plane', '/dev/video0'], ['multi-plane', '/dev/video1']]
    test('holders ' + camera[0] + ' camera', run, args: holder_options + [holders_camera],
      env: ['PINSHIM_TEST_CAMERA=' + camera[1]], suite: 'kernel', timeout: 120)
  endforeach
  test('holders without addresses', run, args: holder_options + [holders_unplaced], suite: 'kernel')
endif
