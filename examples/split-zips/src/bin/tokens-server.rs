use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

fn answer(request: &str, model: &str) -> tokens::Result<String> {
    match request.split(' ').nth(1) {
        Some("/generate") => tokens::generate(model),
        _ => Ok(format!("tokens-server {}", tokens::VERSION)),
    }
}

fn main() -> tokens::Result<()> {
    let model = std::env::args().nth(1).unwrap_or_default();
    for connection in TcpListener::bind("127.0.0.1:8080")?.incoming() {
        let mut connection = connection?;
        let lines = BufReader::new(&connection).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let reply = match head.first().map(|request| answer(request, &model)) {
            Some(Ok(text)) => format!("HTTP/1.0 200 OK\r\n\r\n{text}\n"),
            Some(Err(error)) => format!("HTTP/1.0 500 Failed\r\n\r\n{error}\n"),
            None => continue,
        };
        connection.write_all(reply.as_bytes()).ok(); // the client may have left
    }
    Ok(())
}
