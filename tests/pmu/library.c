// The shared library of program.c.

int library_fold(int (*callback)(int), int count) {
  int sum = 0;
  for (int index = 0; index < count; ++index) sum += callback(index);
  return sum;
}
