from gpuprof.output.terminal import print_table


def test_a_row_is_one_aligned_line_and_its_text_stays_text(capsys):
    names = ["[red]a[/red]:smile:", "b\n\x1b[2J\u2028", "年齢", "x" * 300]
    print_table(["[b]id", "n"], [[name, number] for number, name in enumerate(names)])
    heading, *lines = capsys.readouterr().out.splitlines()
    assert heading.split() == ["[b]id", "n"]
    assert [line.split()[0] for line in lines] == [names[0], r"b\n\x1b[2J\u2028", *names[2:]]
    assert [len(line) for line in lines] == [303, 303, 301, 303]
