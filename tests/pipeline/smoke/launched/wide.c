/* Adds up numbers with AVX-512: always, or with -DDISPATCH only where the CPU has it. */
#include <immintrin.h>
#include <stdio.h>

__attribute__((target("avx512f"), noinline)) static int wide(int n) {
  return _mm512_reduce_add_epi32(_mm512_set1_epi32(n));
}

int main(int argc, char **argv) {
#ifdef DISPATCH
  if (!__builtin_cpu_supports("avx512f")) return printf("sum %d\n", argc * 16), 0;
#endif
  printf("sum %d\n", wide(argc));
}
