# Name and boards. `desktop` has no shim, and checks the cases against the driver.
copies_programs = [
  ['staging', ['nano']],
  ['reuse', ['nano']],
  ['flags', ['desktop', 'nano']],
  ['references', ['desktop', 'nano', 'xavier-4mb']],
]

foreach program : copies_programs
  exe = executable('copies-' + program[0], program[0] + '.c',
    link_with: [order_lib, coherence_lib], dependencies: support_dep)
  foreach board : program[1]
    name = 'copies ' + program[0] + ' ' + board
    options = ['--report=' + join_paths(meson.current_build_dir(), name + '.json')]
    if board == 'desktop'
      options = ['--no-shim']
    endif
    test(name, run, suite: 'copies', timeout: 300,
      args: ['--simulate', '--board', board] + options + ['--', exe])
  endforeach
endforeach
