/* Prints the sizes, offsets and constants that a caller compiles in. */
#include <armci.h>
#include <armcix.h>
#include <stddef.h>
#include <stdio.h>

#define VALUE(expression) printf("%s = %ld\n", #expression, (long)(expression))
#define TYPE(type) VALUE(sizeof(type)), VALUE(_Alignof(type))
#define MEMBER(type, member) VALUE(offsetof(type, member)), VALUE(sizeof(((type *)0)->member))

int main(void) {
  TYPE(armci_hdl_t), TYPE(armci_size_t), TYPE(armci_domain_t), TYPE(armcix_mutex_hdl_t);
  TYPE(ARMCI_Group), MEMBER(ARMCI_Group, comm);
  MEMBER(ARMCI_Group, rank), MEMBER(ARMCI_Group, size);
  TYPE(armci_giov_t), MEMBER(armci_giov_t, src_ptr_array), MEMBER(armci_giov_t, dst_ptr_array);
  MEMBER(armci_giov_t, bytes), MEMBER(armci_giov_t, ptr_array_len);
  VALUE(ARMCI_ACC_INT), VALUE(ARMCI_ACC_LNG), VALUE(ARMCI_ACC_FLT);
  VALUE(ARMCI_ACC_DBL), VALUE(ARMCI_ACC_CPL), VALUE(ARMCI_ACC_DCP);
  VALUE(ARMCI_FETCH_AND_ADD), VALUE(ARMCI_FETCH_AND_ADD_LONG);
  VALUE(ARMCI_SWAP), VALUE(ARMCI_SWAP_LONG);
  VALUE(SCOPE_ALL), VALUE(SCOPE_NODE), VALUE(SCOPE_MASTERS);
  VALUE(ARMCI_INT), VALUE(ARMCI_LONG), VALUE(ARMCI_LONG_LONG);
  VALUE(ARMCI_FLOAT), VALUE(ARMCI_DOUBLE);
  VALUE(ARMCI_DOMAIN_SMP);
  return 0;
}
