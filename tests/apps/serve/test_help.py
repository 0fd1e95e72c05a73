"""The examples in --help, the man page and the shells' completion."""

import re
import subprocess

from harness import BUILD, PATIENCE, Case, pippin


def helps(*path):
    text = pippin(*path, "--help").stdout
    yield path, text
    for name in re.findall(r"^  ([a-z]+) ", text.partition("\nSubcommands:")[2], re.MULTILINE):
        yield from helps(*path, name)


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert (done.returncode, done.stderr) == (0, ""), done
    return done.stdout


class Help(Case):
    @classmethod
    def setUpClass(cls):
        cls.helps = dict(helps())

    def test_each_command_has_an_example_of_its_own_with_flags_that_exist(self):
        self.assertGreater(len(self.helps), 40)
        for path, text in self.helps.items():
            [example] = re.findall(r"^Example: pippin (.*)", text, re.MULTILINE)
            words = tuple(example.split("|")[0].split())
            self.assertEqual(words[:len(path)], path)
            known = self.helps[words[:1]] + self.helps.get(words[:2], "")
            for flag in (word for word in words if word.startswith("-")):
                self.assertRegex(known, f"[ ,]-?{flag}[ ,]", example)

    def test_a_mistyped_subcommand_is_named(self):
        for path in ((), ("kv",), ("fs",), ("nic",), ("bench",), ("cluster",)):
            done = pippin(*path, "stauts")
            self.assertEqual(done.returncode, 2)
            self.assertIn("stauts", done.stderr)

    def test_the_man_page_has_every_command_and_flag(self):
        page = output_of("groff", "-man", "-ww", "-Tascii", "-P-cbou", input=pippin("man").stdout)
        for path, text in self.helps.items():
            self.assertIn(" ".join(("pippin", *path)), page)
            for flag in re.findall(r"^  (?:-\w,)?(--[a-z-]+)", text, re.MULTILINE):
                self.assertIn(flag, page)

    def test_bash_and_fish_complete_subcommands_and_flags(self):
        def bash(line):
            return output_of("bash", "-c", 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1));'
                             '_pippin; printf "%s\n" "${COMPREPLY[@]}"',
                             BUILD / "apps/help/pippin.bash", *line.split(" "))

        def fish(line):
            offers = output_of("fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]",
                               BUILD / "apps/help/pippin.fish", line, cwd=self.folder())
            # fish 4 also offers a flag that has the typed letters in its middle.
            return re.sub(r"(?m)^--server-pid\s.*", "", offers)

        for line, words in {"pippin mem": ["memnode"],
                            "pippin bench se": ["serialize", "serve"],
                            "pippin bench serve --pi": ["--pipeline"],
                            "pippin kv --fabric shm://a get --fab": ["--fabric"],
                            "pippin kv --store s": []}.items():
            for shell in (bash, fish):
                self.assertEqual(re.findall(r"^\S+", shell(line), re.MULTILINE), words, line)
