unit_names = ['report', 'settings', 'size', 'spanmap', 'box', 'twin', 'memory',
  'fault', 'symbols', 'table']
unit_sources = ['main.c']
foreach name : unit_names
  unit_sources += 'test_@0@.c'.format(name)
endforeach

unit = executable('unit', unit_sources,
  include_directories: src_inc, link_with: shim_core, dependencies: [check, threads, dl])
foreach name : unit_names
  test(name, unit, args: [name], suite: 'unit', timeout: 300)
endforeach
