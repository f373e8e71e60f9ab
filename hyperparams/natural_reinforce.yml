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
  momentum: 0
  policy_kwargs: "dict(log_std_init=-1)"

Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 8
  n_steps: 200
  gamma: 0.93
  target_kl: 0.15
  damping: 0.03
  momentum: 0
  vf_learning_rate: 0.01
  n_critic_updates: 5
  policy_kwargs: "dict(log_std_init=0.5, activation_fn=nn.ReLU)"

LunarLander-v3: &lander
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_steps: 2500
  max_episode_steps: 350  # with no value added at the cut, hovering does not pay
  bootstrap_timeouts: false
  gamma: 0.995
  target_kl: lin_0.02_from_0.8
  damping: 0.01
  momentum: 0
  ent_coef: 0
  vf_learning_rate: 0.002
  n_critic_updates: 4
  # A larger policy also lands, but seldom finds the 100 points for coming to rest.
  policy_kwargs: "dict(log_std_init=-0.5, net_arch=dict(pi=[24], vf=[64, 64]), activation_fn=nn.ReLU)"

LunarLanderContinuous-v3: *lander

Hopper-v5: &mujoco
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_steps: 4000
  gamma: 0.995
  target_kl: lin_0.05
  damping: 0.03
  momentum: 0.5
  ent_coef: 0
  vf_learning_rate: 0.001
  policy_kwargs: "dict(log_std_init=-0.5)"

Walker2d-v5:
  <<: *mujoco
  gamma: 0.99

Swimmer-v5:
  <<: *mujoco
  n_envs: 3
  n_steps: 1000
  gamma: 0.999
  vf_learning_rate: 0.003

HalfCheetah-v5:
  <<: *mujoco
  n_envs: 16
  n_steps: 250
  max_episode_steps: 250  # in whole episodes, some seeds stick at a poor gait
  gamma: 0.96
  target_kl: lin_0.3
  damping: 0.05
  momentum: 0.6
  vf_learning_rate: 0.003
  policy_kwargs: "dict(log_std_init=-1.3, net_arch=[128, 128], activation_fn=nn.ReLU)"

PendulumNoVel-v1:
  policy: MlpLstmPolicy
  n_timesteps: 100_000
  n_envs: 8
  n_steps: 200
  gamma: 0.93
  target_kl: 0.1
  damping: 0.03
  momentum: 0
  vf_learning_rate: 0.01
  n_critic_updates: 5
  policy_kwargs: "dict(log_std_init=0.5, activation_fn=nn.ReLU)"

CartPoleNoVel-v1:
  policy: MlpLstmPolicy
  n_timesteps: 50_000

# Needs --gym-packages popgym. Each reward judges the action just taken, so a low gamma only removes noise.
popgym-RepeatPreviousEasy-v0:
  policy: MlpLstmPolicy
  n_timesteps: 200_000
  n_envs: 8
  n_steps: 50
  gamma: 0.3
  target_kl: 0.08
  damping: 0.003
