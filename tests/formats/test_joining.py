"""Several files of one kind, imported together."""

from comppow.operations.importing.files import import_files


def test_a_file_for_each_gpu_takes_its_number_from_its_name(files, store):
    paths = [
        files.write(["time_s,power_w", f"0,{watts}", f"2,{watts}"], f"run7_gpu{gpu}.csv")
        for gpu, watts in ((10, 300), (2, 100))
    ]
    document = import_files(store, paths).document()
    assert [(gpu["gpu"], gpu["energy_j"]["total"]) for gpu in document["gpus"]] == [("2", 200), ("10", 600)]
    assert not document["warnings"]


def test_time_between_traces_is_not_silently_called_idle(files, store):
    def warnings(second_s):
        spans = {"a.csv": "0,10", "b.csv": f"{second_s},{second_s + 10}"}
        paths = [files.write(["name,start_s,end_s", f"k,{span}"], name) for name, span in spans.items()]
        return import_files(store, paths).document()["warnings"]

    assert not warnings(11)
    assert "Nothing was traced for 30 s between a.csv and b.csv" in warnings(40)[0]


def test_time_between_traces_is_no_stall(files, store):
    paths = [files.write(["name,start_s,end_s", f"k,{span}"], f"{span[0]}.csv") for span in ("0,10", "40,50")]
    document = import_files(store, paths).document()
    assert (document["gpus"][0]["unseen_s"], document["findings"]) == (30, [])


def test_an_import_is_named_after_its_first_file_or_folder(files, store):
    path = files.write(["time_s,power_w", "0,100", "2,100"], "run 7/smi.csv")
    names = [import_files(store, [each]).name for each in (path, f"{path.parent}/")]
    assert [*names, import_files(store, [path], name="mine").name] == ["smi.csv", "run 7", "mine"]
