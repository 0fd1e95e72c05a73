// The bytes of the plug-in, whose path is PLUG_IN, as data of the library. See plug_in.h.
  .section .rodata.pippin_dpdk_plug_in, "a"
  .globl pippin_dpdk_plug_in, pippin_dpdk_plug_in_size
  .hidden pippin_dpdk_plug_in, pippin_dpdk_plug_in_size
  .balign 8
pippin_dpdk_plug_in_size:
  .quad 1f - pippin_dpdk_plug_in
pippin_dpdk_plug_in:
  .incbin PLUG_IN
1:

  .section .note.GNU-stack, "", %progbits
