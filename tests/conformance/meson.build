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
  ['differences-documented', 'differences.py', []],
]
  test('conformance-' + row[0], conformance_python, args: files(row[1]) + row[2],
    env: conformance_env, suite: 'conformance', timeout: 120)
endforeach

# Name, board, further options.
conformance_runs = [
  ['xavier-4mb', 'xavier-4mb', ['--uses', 'chunked']],
  ['nano', 'nano', ['--uses', 'mapped']],
  ['forced-chunked', 'desktop', ['--strategy', 'chunked', '--uses', 'chunked']],
  ['driver-alone', 'desktop', ['--no-shim']],
  ['desktop', 'desktop', ['--uses', 'native']],
  ['orin', 'orin', ['--uses', 'native']],
  ['xavier-r32', 'xavier-r32', ['--uses', 'merged']],
  ['tx2', 'tx2', ['--uses', 'pageable']],
  ['forced-merged', 'orin', ['--strategy', 'merged', '--uses', 'merged']],
  ['forced-pageable', 'desktop', ['--strategy', 'pageable', '--uses', 'pageable']],
  ['forced-mapped', 'orin', ['--strategy', 'mapped', '--uses', 'mapped']],
  ['forced-mirror', 'nano', ['--strategy', 'mirror', '--uses', 'mapped']],
]
# A run moves gigabytes, so sanitizers get only the first two, which reach most of the code.
foreach row : conformance_runs
  test('conformance-' + row[0], conformance_python,
    args: files('reproduce.py') + [run.path(), conformance, '--simulate', '--board', row[1]] + row[2],
    env: conformance_env, timeout: 900,
    suite: ['xavier-4mb', 'nano'].contains(row[0]) ? ['conformance'] : ['conformance', 'once'])
endforeach
