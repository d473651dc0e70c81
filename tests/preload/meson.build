# Whether dlsym's caller is preserved depends on tail calls, so callers and shim come at two levels.
caller_levels = ['O0', 'O2']
subdir('fake')

variant = 0
foreach level : caller_levels
  flags = ['-' + level, '-DLEVEL="@0@"'.format(level), sanitized_flag]
  lookups = executable('lookups-' + level, 'lookup.c', 'proc_address.c', 'fakes.c',
    c_args: flags, dependencies: support_dep)
  interposers = executable('interposers-' + level, 'interposers.c', 'fakes.c',
    c_args: flags, dependencies: support_dep)
  runtimes = executable('runtimes-' + level, 'runtimes.c', 'fakes.c',
    c_args: flags, dependencies: support_dep)
  finding = executable('finding-' + level, 'finding.c', 'fakes.c',
    c_args: flags, link_with: sim_driver, dependencies: support_dep)

  foreach shim : shim_variants
    levels = ' (caller @0@, shim @1@)'.format(level, shim[0])
    preload = 'PINSHIM_TEST_PRELOAD=' + shim[1].full_path()
    test('lookups' + levels, run, args: ['--', lookups], env: [preload], suite: 'preload',
      timeout: 120)
    test('interposers' + levels, run, args: ['--', interposers], suite: 'preload',
      env: ['PINSHIM_TEST_PRELOAD=' + ':'.join([fake_interposers[variant][0].full_path(),
        shim[1].full_path(), fake_interposers[variant][1].full_path()])])
    test('runtimes' + levels, run, args: ['--simulate', '--board', 'tx2', '--', runtimes],
      env: [preload], suite: 'preload', timeout: 120)
    board = shim[0] == level ? 'nano' : 'xavier-4mb'
    test('finding calls on ' + board + levels, run, args: ['--simulate', '--board', board, '--', finding],
      env: [preload], suite: 'preload', timeout: 120)
  endforeach
  variant += 1
endforeach

test('runtime field cases without the shim', run,
  args: ['--simulate', '--board', 'tx2', '--no-shim', '--', runtimes, 'field_*'], suite: 'preload')

contract = executable('contract', 'sample.c', 'contract_registration.c', 'contract_use.c',
  'lifetime.c', dependencies: support_dep)
foreach setup : [
    ['desktop', '--no-shim'], ['desktop'], ['orin'], ['xavier-r32'], ['xavier-4mb'], ['nano'], ['tx2'],
    ['orin', '--strategy=merged'], ['orin', '--strategy=chunked'], ['desktop', '--strategy=chunked'],
    ['orin', '--strategy=pageable'], ['desktop', '--strategy=mapped'], ['nano', '--strategy=mirror'],
  ]
  # These boards reach every strategy between them.
  again = ['xavier-r32', 'xavier-4mb', 'nano'].contains(setup[0])
  test('contract on ' + ' '.join(setup), run, args: ['--simulate', '--board'] + setup + ['--', contract],
    suite: again ? ['preload'] : ['preload', 'once'], timeout: 300)
endforeach

test('harmless', run, suite: 'preload',
  args: ['--simulate', '--', executable('harmless', 'harmless.c', dependencies: support_dep)])

workload = executable('workload', 'workload.c', dependencies: client_dep)
test('settings, log and report', python, args: files('settings.py') + [run.path(), workload],
  suite: 'preload', timeout: 300)
