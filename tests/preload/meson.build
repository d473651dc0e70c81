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

# Sanitizers refuse RTLD_DEEPBIND.
if get_option('b_sanitize') == 'none'
  deepbind = executable('deepbind', 'deepbind.c', 'fakes.c', c_args: '-DLEVEL="O2"',
    dependencies: support_dep)
  reached = ['--', deepbind, '-switched_off_*', '-unloading_*']
  foreach setup : [
      ['nano', ['--simulate', '--board=nano'] + reached, []],
      ['CUDA 10.2', ['--simulate', '--board=nano', '--strategy=mirror', '--proxy'] + reached,
       ['PINSHIM_BOARD_API=10020']],
      ['xavier-4mb', ['--simulate', '--board=xavier-4mb'] + reached, []],
      ['over the model', ['--board=nano'] + reached, over_standin],
      ['unloading', ['--simulate', '--board=xavier-4mb', '--strategy=mapped', '--', deepbind,
        'unloading_*'],
       ['PINSHIM_TEST_SIM_ONLY=1']],
      ['switched off', ['--simulate', '--board=nano', '--proxy=no', '--', deepbind, 'switched_off_*'], []],
    ]
    test('RTLD_DEEPBIND, ' + setup[0], run, args: setup[1], env: setup[2], suite: 'preload',
      timeout: 120)
  endforeach
  test('children', run, suite: 'preload', timeout: 120,
    args: ['--', executable('children', 'children.c', dependencies: support_dep)])
endif

known = executable('known', 'known.c', 'fakes.c', dependencies: support_dep)
foreach setup : [
    [['nano'], '-chosen_*'], [['orin'], 'host_addresses_*'],
    [['nano', '--mirror-limit=64M'], 'chosen_*'], [['nano', '--preset=none'], 'chosen_*'],
  ]
  test('known programs on ' + ' '.join(setup[0]), run, suite: 'preload',
    args: ['--simulate', '--log=info', '--board'] + setup[0] + ['--', known, setup[1]],
    env: ['PINSHIM_BOARD_TWO_ADDRESSES=1'])
endforeach

test('harmless', run, suite: 'preload',
  args: ['--simulate', '--', executable('harmless', 'harmless.c', dependencies: support_dep)])

workload = executable('workload', 'workload.c', dependencies: client_dep)
test('settings, log and report', python, args: files('settings.py') + [run.path(), workload],
  suite: 'preload', timeout: 300)
