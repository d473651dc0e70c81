# Call sequences of clients that cannot be installed here. scripts/clients runs the real packages.
sequences = [
  ['cuda-jl', 'cuda_jl.c'],
  ['global-grid', 'global_grid.c'],
  ['opencv', 'opencv.c'],
]
foreach sequence : sequences
  sequence_program = executable(sequence[0], sequence[1], dependencies: support_dep)
  foreach board : ['nano', 'xavier-4mb', 'desktop']
    test(sequence[0] + ' on ' + board, run, suite: 'clients', timeout: 180,
      args: ['--simulate', '--board', board, '--', sequence_program])
  endforeach
endforeach
