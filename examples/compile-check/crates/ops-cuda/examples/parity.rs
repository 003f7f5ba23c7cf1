//! Compares what parity/kernels.cpp prints with the reference.

fn main() {
    let lines: Vec<String> = std::io::stdin().lines().map(Result::unwrap).collect();
    assert!(!lines.is_empty(), "there is nothing to compare");
    for line in &lines {
        let pair: Vec<f32> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        assert_eq!(pair[1], ops::leaky_relu(pair[0]), "the kernel differs");
    }
    println!("{} results agree", lines.len());
}
