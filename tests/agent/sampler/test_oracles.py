"""Our rules and names for sound binaries, against those of `symbolic` and binutils."""

import io
import marshal
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from symbolic.cfi import CfiCache
from symbolic.debuginfo import Archive

from fleetprof.agent.profiler import binaries
from fleetprof.agent.unwind import cfi
from fleetprof.run.links import bootstrap
from tests.agent.sampler import replay
from tests.agent.sampler.binaries import SCALE, headers, names_at, output, sites_at, sites_of

REGISTERS = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"]
REGISTERS += [*(f"r{number}" for number in range(8, 16)), "ra"]
LIBRARIES = {"libc": "libc.so", "liblzma": "liblzma.so"}


@pytest.fixture(params=[*LIBRARIES, "redis-server", "xz", "nginx", "/usr/bin/python3", "static"])
def packaged(request, need, build, monkeypatch, tmp_path):
    monkeypatch.setattr(binaries, "_DEBUG_FILES", str(tmp_path))
    if request.param == "static":
        assert "GNU_EH_FRAME" not in output(need("readelf"), "-lW", build("-static"))
        return build("-static")
    if request.param in LIBRARIES:
        linked = output(need("ldd"), need("xz"))
        return Path(re.search(rf"=> (\S+/{LIBRARIES[request.param]}\S+)", linked)[1]).resolve()
    return Path(need(request.param)).resolve()


def some(rng, things, count):
    return rng.sample(things, min(len(things), count * SCALE))


def in_breakpad_words(rule):
    """It has none for an expression."""
    (register, offset, expression), saved, _ = rule
    words = {} if expression else {".cfa": f"${REGISTERS[register]} {offset} +"}
    for register, (how, number, _) in saved:
        name = ".ra" if register == cfi.IP else f"${REGISTERS[register]}"
        if how == cfi.AT_OFFSET:
            words[name] = f".cfa {number} + ^"
        elif how == cfi.IN_REGISTER:
            words[name] = f"${REGISTERS[number]}"
    return words


def symbolic_rows(path):
    """Each row's function, first and last address, rule, and what it changes of the last."""
    text = io.BytesIO()
    CfiCache.from_object(next(Archive.open(str(path)).iter_objects())).write_to(text)
    base = min(one.address for one in headers(path).segments if one.kind == 1)
    for function in text.getvalue().decode("latin-1").split("INIT ")[1:]:
        lines = function.removesuffix("STACK CFI ").replace("STACK CFI ", "").splitlines()
        starts = [base + int(line.split()[0], 16) for line in lines]
        ends, rule = [*starts[1:], starts[0] + int(lines[0].split()[1], 16)], {}
        for line, start, end in zip(lines, starts, ends, strict=True):
            changes = dict(re.findall(r"(\S+): (.*?)(?= \S+:|$)", line))
            rule = rule | changes
            if start < end:
                yield start, end - 1, rule, changes


def test_rules_are_those_of_symbolic(packaged, rng, record_property):
    rows = some(rng, list(symbolic_rows(packaged)), 2500)
    cases = [(row[end], row[2], row[3] if end == 0 else {}) for row in rows for end in (0, 1)]
    assert len(rows) > 300
    unsaid = 0
    for case, site in zip(cases, sites_at(packaged, [one[0] for one in cases]), strict=True):
        (address, theirs, changes), ours = case, in_breakpad_words(site.rule)
        assert changes.items() <= ours.items(), hex(address)
        # It leaves out a change to an expression or to no rule. readelf judges those, below.
        for name in (".cfa", ".ra", "$rbp"):
            assert name not in ours or ours[name] == theirs.get(name), hex(address)
        unsaid += ".cfa" not in ours or (".ra" in ours) != (".ra" in theirs)
    assert unsaid < 10
    record_property("rows", len(rows))


def in_readelf_words(rule):
    (register, offset, expression), saved, _ = rule
    words = {"CFA": "exp" if expression else f"{REGISTERS[register]}{offset:+}"}
    for register, (how, number, _) in saved:
        forms = "u", f"c{number:+}", f"v{number:+}", f"r{number}", "exp", "vexp"
        words[REGISTERS[register]] = forms[how]
    return {name: word for name, word in words.items() if word != "u"}


def entries(path, need):
    """Each function's start and end, and the lines of its table."""
    text = output(need("readelf"), "--debug-dump=frames-interp,no-follow-links", path)
    found = re.findall(r"FDE cie=\w+ pc=(\w+)\.\.(\w+)\n((?:.+\n)*)", text)
    return [(int(start, 16), int(end, 16), table.splitlines()) for start, end, table in found]


def test_every_register_is_where_readelf_says(packaged, rng, need, record_property):
    functions, cases = [one for one in entries(packaged, need) if one[2]], []
    rare = [one for one in functions if len(one[2]) > 200 or re.search(r"exp|\(", str(one[2]))]
    for _, end, (columns, *lines) in some(rng, functions, 200) + rare:
        rows = [re.sub(r" \(\w+\)", "", line).split() for line in lines]
        starts = [int(row[0], 16) for row in rows]
        for row, start, after in zip(rows, starts, [*starts[1:], end], strict=True):
            words = zip(columns.split()[1:], row[1:], strict=True)
            rule = {name: word for name, word in words if word not in ("u", "s")}
            cases += [(start, rule), (after - 1, rule)] if start < after else []
    rng.shuffle(cases)  # a long entry is taken up again from its marks
    for (address, rule), site in zip(cases, sites_at(packaged, [c[0] for c in cases]), strict=True):
        assert in_readelf_words(site.rule) == rule, hex(address)
    record_property("rows", len(cases) // 2)


def test_the_vdso_is_read_from_our_own_memory(tmp_path, no_leaks):
    span = re.search(r"(\w+)-(\w+) .*\[vdso\]", Path("/proc/self/maps").read_text())
    start, end = int(span[1], 16), int(span[2], 16)
    with open("/proc/self/mem", "rb") as memory:
        (copy := tmp_path / "vdso").write_bytes(os.pread(memory.fileno(), end - start, start))
    rows, store = list(symbolic_rows(copy)), binaries.Binaries()
    sites = sites_of(store, store.vdso(), [headers(copy).offset_of(row[0]) for row in rows])
    store.vdso().close()
    for (_, _, _, changes), site in zip(rows, sites, strict=True):
        assert changes.items() <= in_breakpad_words(site.rule).items()
        assert site.frame[6] is not None
    assert "__vdso_clock_gettime" in {site.frame[0] for site in sites}


def functions_of(path, need):
    """The sizes and names at each address."""
    found = {}
    for flags in ((), ("-D",)):
        for line in output(need("nm"), "-S", "--quiet", *flags, path).splitlines():
            if match := re.fullmatch(r"(\w+) (\w+) [TtWi] ([^@]+).*", line):
                found.setdefault(int(match[1], 16), {})[match[3]] = int(match[2], 16)
    return found


def test_names_are_those_of_nm(packaged, rng, need, record_property):
    functions = some(rng, list(functions_of(packaged, need).items()), 500)
    cases = [(at + n, names) for at, names in functions for n in (0, min(names.values()) - 1)]
    for (address, names), ours in zip(
        cases, names_at(packaged, [c[0] for c in cases]), strict=True
    ):
        assert ours.partition("@")[0] in names, hex(address)
    record_property("symbols", len(functions))


def test_a_stripped_function_has_one_name(packaged, rng, need, tmp_path):
    output(need("strip"), "-o", stripped := tmp_path / "bare", packaged)
    stubs = {one.address for one in headers(stripped).sections if one.name.startswith(b".plt")}
    named = functions_of(stripped, need)
    spans = [one[:2] for one in entries(stripped, need) if one[0] not in stubs]
    spans = some(rng, [(start, end) for start, end in spans if start not in named], 300)
    cases = [(at, one[0]) for one in spans for at in (one[0], rng.randrange(*one), one[1] - 1)]
    sized = [(start, start + max(names.values())) for start, names in named.items()]
    for (at, start), name in zip(cases, names_at(stripped, [c[0] for c in cases]), strict=True):
        # In assembly, one symbol may span several entries.
        assert name == f"bare+{start:#x}" or any(low <= at < high for low, high in sized)


def check_stubs(path, need, section):
    listing = output(need("objdump"), "-d", "-j", section, path)
    stubs = re.findall(r"^\w+ <(\w+@plt)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    cases = {int(at, 16): name for name, code in stubs for at in re.findall(r"(\w+):\t", code)}
    assert cases
    assert dict(zip(cases, names_at(path, cases), strict=True)) == cases


@pytest.mark.parametrize(
    ("flags", "sections"),
    [
        ("", ".plt .plt.got"),
        ("-no-pie", ".plt"),
        ("-fcf-protection -Wl,-z,ibtplt", ".plt.sec .plt.got"),
        ("-Wl,-z,now", ".plt .plt.got"),
        ("-fuse-ld=gold", ".plt"),
    ],
)
def test_stubs_are_named_as_by_objdump(build, need, flags, sections):
    need("ld.gold" if "gold" in flags else "ld")
    for section in sections.split():
        check_stubs(build(*flags.split()), need, section)


@pytest.mark.parametrize("program", ["redis-server", "nginx", "/usr/bin/python3"])
def test_stubs_of_packaged_programs(need, program):
    path = Path(need(program)).resolve()
    check_stubs(path, need, ".plt.sec" if headers(path).section(b".plt.sec") else ".plt")


@pytest.mark.parametrize("place", ["beside", "hidden", "by id"])
@pytest.mark.parametrize("is_its_own", [True, False])
def test_a_debug_file_needs_the_same_build_id(
    build, need, tmp_path, monkeypatch, no_leaks, place, is_its_own
):
    monkeypatch.setattr(binaries, "_DEBUG_FILES", str(tmp_path))
    built, app, debug = build("-Wl,--build-id=0xaabbccdd"), tmp_path / "app", tmp_path / "app.dbg"
    source = built if is_its_own else build("-Wl,--build-id=0xaabbccde")
    output(need("objcopy"), "--only-keep-debug", source, debug)
    output(need("objcopy"), "--strip-all", f"--add-gnu-debuglink={debug}", built, app)
    places = {"beside": "app.dbg", "hidden": ".debug/app.dbg", "by id": ".build-id/aa/bbccdd.debug"}
    os.renames(debug, tmp_path / places[place])
    (start,) = (at for at, names in functions_of(built, need).items() if "descend" in names)
    (site,) = sites_at(app, [start + 1])
    assert site.frame[0] == ("descend" if is_its_own else f"app+{start:#x}")
    assert (*site.frame[5:7], site.address) == ("aabbccdd", start, start + 1)


@pytest.mark.parametrize("flags", [(), ("-static",), ("-no-pie",)], ids=str)
def test_a_real_stack_is_whole_on_python_36_too(build, python36, tmp_path, flags):
    app = shutil.copy(build(*flags), tmp_path)
    text = output(app)
    frames, ending = replay.replay(text)
    names = [frame[0] for frame in frames]
    assert (ending, names[:2], names[-1]) == ("whole", ["snapshot", "handler"], "_start")
    callers = names[names.index("use") : names.index("main")]
    assert callers == ["use", "realigned", *["descend"] * 501]

    program = (
        "import marshal, sys\n"
        "modules, script, text = marshal.load(sys.stdin.buffer)\n"
        "exec(modules['fleetprof.agent.loader'])\n"
        "sys.meta_path.insert(0, Importer(modules))\n"
        "exec(script)\n"
        "marshal.dump(replay(text), sys.stdout.buffer)"
    )
    modules = marshal.loads(bootstrap._bundle(compiled=False)[9:])
    given = marshal.dumps((modules, Path(replay.__file__).read_text(), text), 2)
    answer = subprocess.check_output([python36, "-I", "-S", "-c", program], input=given)
    assert marshal.loads(answer) == (frames, ending)
