import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.accounting import account
from comppow.analysis.kernel_classes import classify
from comppow.core.errors import InputError
from tests.rigs.recordings import kernels, saved, track


@given(
    st.lists(
        st.tuples(st.sampled_from(["gemm", "nccl", "relu"]), st.integers(0, 30), st.integers(0, 8)),
        min_size=1,
    )
)
def test_the_split_agrees_with_counting_each_second(rows):
    rows = [(name, start, start + length) for name, start, length in rows]
    expected, exposed = dict.fromkeys(["gemm", "comm", "overlap", "other", "idle"], 0), 0
    for second in range(min(row[1] for row in rows), max(row[2] for row in rows)):
        running = {name for name, start, end in rows if start <= second < end}
        parts = {(True, True): "overlap", (True, False): "gemm", (False, True): "comm"}
        expected[parts.get(("gemm" in running, "nccl" in running), "other" if running else "idle")] += 1
        exposed += running == {"nccl"}
    found = account(kernels(*rows))
    assert (found.time_s, found.exposed_comm_s) == (expected, exposed)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("Cijk_Ailk_Bljk_BBS_BH_MT256x224x64", "gemm"),
        ("nvjet_tst_128x256_64x4_2x1_v_bz_TNT", "gemm"),
        ("sm90_xmma_GEMM_bf16bf16", "gemm"),
        ("batched_matrix_multiplication_kernel(float*, float*) [clone .kd]", "gemm"),
        ("void MatrixMulCUDA<32>(float*, float*)", "gemm"),
        ("matrix_product_tiled", "gemm"),
        ("matrix_scalar_multiplication", "other"),
        ("void marlin::Marlin<__half, 256>(int4 const*)", "gemm"),
        ("rcclGenericKernel<1, false>", "comm"),
        ("void deep_ep::internode_ll::dispatch<true, 7168>", "comm"),
        ("mscclpp::allreduce8<half>", "comm"),
        ("all-gather:1.5GB", "comm"),
        ("reduce-scatter:160MB", "comm"),
        ("void vllm::cross_device_reduce_2stage<half, 8>", "comm"),
        ("void at::native::reduce_kernel<512, 1>", "other"),
        ("void at::native::vectorized_gather_kernel<16, long>", "other"),
        ("void split_embedding_forward<float>(fbgemm_gpu::Accessor)", "other"),
        ("void fbgemm_gpu::permute_2D_data_kernel<false>(int)", "other"),
        ("_Z16split_embeddingsN10cutlass_gemm4TileE", "other"),
        ("gemma_rms_norm_kernel", "other"),
        ("void at::native::copy<ncclDataType_t>(int)", "other"),
        ("void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_256x64>(Params)", "gemm"),
        (
            "void cutlass::device_kernel<enable_sm90_or_later<cutlass::gemm::kernel::GemmUniversal<a>>>(b)",
            "gemm",
        ),
        (
            "void cutlass::device_kernel<flash::enable_sm90<flash::FlashAttnFwd<cutlass::gemm::Shape>>>(b)",
            "other",
        ),
        ("_ZN7cutlass13device_kernelINS_4gemm6kernel13GemmUniversalEEEvv", "gemm"),
        ("void ck_tile::kentry<256, 2, ck_tile::GemmKernel<a>>(b)", "gemm"),
        ("void (anonymous namespace)::sgemm_tile<4>(float*)", "gemm"),
        ("triton_tem_fused_addmm_3", "gemm"),
        ("triton_tem_fused_flex_attention_0", "other"),
        ("triton_poi_fused_addmm_all_reduce_1", "other"),
        ("_w8a8_block_fp8_matmul", "gemm"),
        ("bmm_Bfloat16_E4m3_t128x8", "gemm"),
        ("aten::addmm", "gemm"),
        ("fused_moe_kernel", "gemm"),
        ("aiter::fmoe_bf16_blockscaleFp8_g1u1", "gemm"),
        ("moe_align_block_size_kernel", "other"),
        ("void meta::comms::ddaAllReduceFlatIpc<float, 8>(int)", "comm"),
        ("void mylib::ep::intranode::dispatch<8>(int4*)", "comm"),
        ("_ZN5mylib9internode7combineILi8EEEvP4int4", "comm"),
        ("EpCombineKernel_bf16", "comm"),
        ("void flash_fwd_splitkv_combine_kernel<64>(Params)", "other"),
        ("small_reduce_kernel", "other"),
    ],
)
def test_default_classes(name, kind):
    assert classify([name]).tolist() == [kind]


def test_users_rules_come_first_and_stay_with_the_item(tmp_path, monkeypatch, store):
    (rules := tmp_path / "classes.toml").write_text("other = ['fbgemm_gpu::']\ncomm = 'my_ring'")
    monkeypatch.setenv("COMPPOW_KERNEL_CLASSES", str(rules))
    item = saved(
        store, track(kernels=kernels(("fbgemm_gpu::embed", 0, 1), ("MY_RING", 1, 3), ("sgemm", 3, 7)))
    )
    monkeypatch.delenv("COMPPOW_KERNEL_CLASSES")
    assert account(item.table("kernels")).time_s == {
        "gemm": 4,
        "comm": 2,
        "overlap": 0,
        "other": 1,
        "idle": 0,
    }


@pytest.mark.parametrize(
    ("text", "cause"), [("comm = ['(']", "cannot be used"), ("conv = ['x']", "'conv'"), ("=", "Cannot read")]
)
def test_a_bad_rule_is_named(text, cause, tmp_path, monkeypatch):
    (rules := tmp_path / "classes.toml").write_text(text)
    monkeypatch.setenv("COMPPOW_KERNEL_CLASSES", str(rules))
    with pytest.raises(InputError, match=cause):
        classify(["k"])


def test_top_kernels_are_summed_over_gpus_and_large_unclassified_ones_are_listed(store):
    rows = kernels(("gemm", 0, 60), ("attention", 60, 99), ("relu", 99, 100))
    document = saved(store, track(0, kernels=rows), track(1, kernels=rows)).document()
    assert document["top_kernels"][0] == {
        "name": "gemm",
        "class": "gemm",
        "time_s": 120,
        "executions": 2,
        "share_pct": 60,
    }
    assert [kernel["name"] for kernel in document["unclassified_kernels"]] == ["attention"]


@pytest.mark.parametrize(("stream", "warned"), [(21, True), (7, False)])
def test_unknown_kernels_beside_gemms_on_their_own_stream_may_be_collectives(stream, warned, store):
    rows = kernels(("gemm", 0, 9), ("void acme::shuffle<8>(int*)", 1, 8), stream=[7, stream])
    assert (
        any("acme::shuffle run" in each for each in saved(store, track(kernels=rows)).meta.warnings) == warned
    )


def test_the_runtimes_copies_hide_no_communication():
    assert account(kernels(("nccl", 0, 5), ("__amd_rocclr_copyBuffer", 1, 7))).exposed_comm_s == 5


@given(st.text("_ZNL0123456789<>(): avoid", max_size=40))
def test_any_name_has_a_class(name):
    assert classify([name, f"_ZN{name}"]).tolist() == ["other", "other"]
