"""What a site needs beside the two programs. None of it is part of the wheel."""
