conformance = executable('conformance',
  'calls/array.c', 'calls/batch.c', 'calls/capture.c', 'calls/context.c', 'calls/graphs.c',
  'calls/linear.c', 'calls/main.c', 'calls/memop.c', 'calls/memset.c', 'calls/neighbour.c',
  'calls/node.c', 'calls/order.c', 'calls/query.c', 'calls/register.c', 'calls/scene.c',
  'calls/shapes.c', 'calls/strided.c', 'calls/transcript.c',
  dependencies: client_dep)

conformance_python = find_program('python3')
conformance_env = ['PYTHONDONTWRITEBYTECODE=1']

foreach row : [
  ['abi', 'check_abi.py', []],
  ['hook-signatures', 'check_hooks.py', ['signatures']],
  ['hook-coverage', 'check_hooks.py', ['coverage']],
]
  test('conformance-' + row[0], conformance_python, args: files(row[1]) + row[2],
    env: conformance_env, suite: 'conformance', timeout: 120)
endforeach
