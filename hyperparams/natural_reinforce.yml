# A key that an entry leaves out has the constructor's default.

default:
  policy: MlpPolicy
  n_timesteps: 1_000_000

# A starting point: it trains, and has not been tuned.
atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  n_timesteps: 10_000_000
  n_steps: 1000
  ent_coef: 0.01
  vf_learning_rate: 0.001

CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 50_000

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 100_000

InvertedPendulum-v5:
  policy: MlpPolicy
  n_timesteps: 50_000

InvertedDoublePendulum-v5:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_steps: 1000
  gamma: 0.98
  target_kl: lin_0.04
  damping: 0.1
  policy_kwargs: "dict(log_std_init=-1)"

Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 8
  n_steps: 200
  gamma: 0.93
  target_kl: 0.15
  damping: 0.03
  vf_learning_rate: 0.01
  n_critic_updates: 5
  policy_kwargs: "dict(log_std_init=0.5, activation_fn=nn.ReLU)"

Hopper-v5: &mujoco
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_steps: 4000
  gamma: 0.995
  target_kl: lin_0.05
  damping: 0.03
  momentum: 0.5
  vf_learning_rate: 0.001
  policy_kwargs: "dict(log_std_init=-0.5)"

Walker2d-v5:
  <<: *mujoco
  gamma: 0.99

Swimmer-v5:
  <<: *mujoco
  n_steps: 3000
  gamma: 0.999
  vf_learning_rate: 0.003

HalfCheetah-v5:
  <<: *mujoco
  n_steps: 3000
  gamma: 0.96
  target_kl: lin_0.15
  damping: 0.01
  vf_learning_rate: 0.003
  policy_kwargs: "dict(log_std_init=-1, net_arch=[128, 128], activation_fn=nn.ReLU)"
