//! Runs a kernel on typed buffers, and then shows what a mistake looks like.

use wavejit::{Device, Grid};

fn main() -> wavejit::Result<()> {
    let device = Device::new()?;
    let kernel = device
        .load_bytes("saxpy.sfir", include_str!("saxpy.sfir"))?
        .kernel("saxpy")?;

    let n = 1024u32;
    let xs: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let (x, y, out) = (
        device.upload(&xs)?,
        device.upload(&[1f32; 1024])?,
        device.zeros::<f32>(xs.len())?,
    );
    kernel.launch(Grid::new(n, 256), (&x, &y, &out, 2.5f32, n))?;
    println!("2.5 x + 1 = {:?} ...\n", &out.read()?[..6]);

    // One element too many.
    if let Err(error) = kernel.launch(Grid::new(n + 1, 256), (&x, &y, &out, 2.5f32, n + 1)) {
        println!("{}", error.render());
    }
    Ok(())
}
