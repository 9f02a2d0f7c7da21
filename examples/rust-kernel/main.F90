! A Global Arrays program that hands its arrays to the Rust kernels in src/lib.rs.
module arrays
  use iso_c_binding
  implicit none
  integer, parameter :: rows = 60, columns = 40, times = 200
  integer :: a

  interface
    integer(c_int) function add_ones(handle, times, in_turn) bind(c)
      import
      integer(c_int), value :: handle, times
      type(c_funptr), value :: in_turn
    end function
    integer(c_int) function gram_matrix(a, gram) bind(c)
      import
      integer(c_int), value :: a, gram
    end function
  end interface

contains
  ! Rust calls this between its own accumulates, so the two languages' updates race on every element.
  subroutine add_twos() bind(c)
    double precision :: ones(rows, columns)
    ones = 1
    call ga_acc(a, 1, rows, 1, columns, ones, rows, 2d0)
  end subroutine
end module

program main
  use arrays
  implicit none
#include "global.fh"
#include "mafdecls.fh"
  integer :: gram, i, j
  integer(c_int) :: failure
  double precision :: start(rows, columns), expected(rows, columns), found(rows, columns)
  double precision :: found_gram(columns, columns)

  call mpi_init(failure)
  call ga_initialize()
  if (.not. ga_create(MT_DBL, rows, columns, 'a', 0, 0, a)) call ga_error('cannot create a', 0)
  if (.not. ga_create(MT_DBL, columns, columns, 'gram', 0, 0, gram)) call ga_error('cannot create gram', 0)
  start = reshape([((i + 100 * j, i = 1, rows), j = 1, columns)], shape(start))
  if (ga_nodeid() == 0) call ga_put(a, 1, rows, 1, columns, start, rows)

  if (add_ones(int(a, c_int), int(times, c_int), c_funloc(add_twos)) /= 0) call ga_error('add_ones failed', 0)
  call ga_sync()
  expected = start + 3 * times * ga_nnodes()
  call ga_get(a, 1, rows, 1, columns, found, rows)
  if (any(found /= expected)) call ga_error('an accumulate was lost', 0)

  if (gram_matrix(int(a, c_int), int(gram, c_int)) /= 0) call ga_error('gram_matrix failed', 0)
  call ga_get(gram, 1, columns, 1, columns, found_gram, columns)
  if (any(found_gram /= matmul(transpose(expected), expected))) call ga_error('the product is wrong', 0)

  if (ga_nodeid() == 0) print '(a, i0, a)', 'Fortran and Rust agree on ', ga_nnodes(), ' ranks'
  call ga_terminate()
  call mpi_finalize(failure)
end program
