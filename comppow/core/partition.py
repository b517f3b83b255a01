"""Sharing compute units between collectives and compute, through a job's environment."""


def comm_environment(comm_cus: int | None, vendor: str | None) -> dict[str, str]:
    """Variables that give RCCL or NCCL about `comm_cus` CUs: one channel is one workgroup.

    They are read when a process makes its first communicator. An unknown vendor gets AMD's, which
    NCCL ignores.
    """
    if comm_cus is None:
        return {}
    # The minimum is applied after the maximum and wins, so an inherited one must be replaced.
    # Collectives through an NVSwitch (NVLS, from H100 on) heed only the limit on CTAs.
    names = ("NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MAX_P2P_NCHANNELS", "NCCL_MAX_CTAS")
    variables = dict.fromkeys(names, str(comm_cus))
    if vendor != "nvidia":
        # MSCCL's algorithms choose their own channel counts. So does RCCL's direct path (DDA), which takes
        # collectives of up to 8 MiB on an MI300X and 128 MiB on an MI350.
        variables |= {"RCCL_MSCCL_ENABLE": "0", "RCCL_MSCCLPP_ENABLE": "0", "RCCL_DDA_ENABLE": "0"}
    return variables
