import socket


def test_the_token_is_made_once_for_its_owner_only(project, farm_home):
    token = project.farm("serve", "--show-token").out
    file = farm_home / "dashboard-token"
    assert file.read_text() == token
    assert file.stat().st_mode & 0o077 == 0
    file.write_bytes(b"\xef\xbb\xbfa-token-of-my-own-choice\r\n")
    assert project.farm("serve", "--show-token").out == "a-token-of-my-own-choice\n"
    file.write_text("")
    refused = project.farm("serve")
    assert refused.code == 2
    assert "at least 16" in refused.err


def test_a_port_in_use_is_a_clear_error(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = project.farm("serve", "--port", taken.getsockname()[1])
    assert ran.code == 2
    assert "choose another --port" in ran.err
