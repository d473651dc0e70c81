sim_core = static_library('sim',
  'address.c', 'array.c', 'batch.c', 'call.c', 'capture.c', 'context.c', 'device.c',
  'error_text.c', 'event.c', 'exec.c', 'gpu.c', 'graph.c', 'kernel.c', 'lacks.c',
  'launch.c', 'memory.c', 'module.c', 'node.c', 'node_list.c', 'object.c', 'parameters.c',
  'peer.c', 'pin.c', 'pointer.c', 'queue.c', 'region.c', 'shape.c', 'shared_count.c',
  'step.c', 'stream.c', 'texture.c', 'transfer.c', 'work.c',
  c_args: board_c_args + ['-ftree-vectorize'], include_directories: src_inc, pic: true)
sim_exports = files('exports.c')

sim_driver = shared_library('cuda', sim_exports,
  c_args: board_c_args + ['-DAPI_VERSION=13000'], include_directories: src_inc,
  link_with: [sim_core, board_common], link_args: board_link_args, dependencies: threads,
  soversion: '1', install: true, install_dir: join_paths(board_install_dir, 'sim'))
