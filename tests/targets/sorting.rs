// Spends its time in the standard library, on another thread than the first.
fn main() {
    let worker = std::thread::spawn(|| {
        let mut values: Vec<u32> = (0..2_000_000u32).map(|x| x.wrapping_mul(2654435761)).collect();
        values.sort(); /* SORT */
        values[7]
    });
    println!("{}", worker.join().unwrap());
}
