filter_lib = static_library('filter', 'filter.c', dependencies: support_dep)
under_filter = executable('under-filter', 'under_filter.c', link_with: filter_lib)
filter_options = ['--simulate', '--board', 'nano', '--log', 'info', '--']

# The stack of a helper that was killed stays poisoned for AddressSanitizer.
foreach entry : [['service', []], ['helper', ['once']]]
  test('filters ' + entry[0], run, suite: ['filters', 'kernel'] + entry[1], timeout: 300,
    args: filter_options + [executable('filters-' + entry[0], entry[0] + '.c',
      link_with: filter_lib, dependencies: alias_dep)])
endforeach

if not meson.is_cross_build()
  # The alias's own cases use pipes and semaphores, which ~@ipc forbids.
  foreach profile : ['docker', 'service resources ptrace']
    foreach entry : alias_tests + swaps_tests
      # Docker has no userfaultfd.
      only = entry[0] == 'fallback' ? ['-a_userfaultfd_*'] : []
      test('alias @0@ under @1@'.format(entry[0], profile.split()[0]), run, timeout: 300,
        args: alias_options + [under_filter, profile] + entry[1] + only, suite: ['filters', 'once'])
    endforeach
  endforeach

  test('filters commands', python, args: files('test_commands.py'), suite: ['filters', 'once'],
    env: ['PINSHIM_BUILD=' + meson.build_root(), 'PYTHONDONTWRITEBYTECODE=1',
      'PYTHONPATH=' + join_paths(meson.source_root(), 'tests/tools')], timeout: 300)
endif
