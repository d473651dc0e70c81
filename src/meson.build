subdir('alloc')
subdir('board')
subdir('tools')
