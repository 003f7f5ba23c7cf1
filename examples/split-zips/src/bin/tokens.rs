fn main() -> tokens::Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("--warm-up") => drop(tokens::prepare_kernel()?),
        Some(model) => println!("{}", tokens::generate(model)?),
        None => return Err("usage: tokens --warm-up | tokens MODEL".into()),
    }
    Ok(())
}
