! A Fortran program that calls plain MPI_Init.
program threads
  implicit none
  include 'mpif.h'
  interface
    subroutine armci_init() bind(C, name='ARMCI_Init')
    end subroutine
  end interface
  integer :: level, error
  call MPI_Init(error)
  call armci_init()
  call MPI_Query_thread(level, error)
  if (level == MPI_THREAD_MULTIPLE) print *, 'has threads'
  call MPI_Finalize(error)
end program
